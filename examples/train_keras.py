"""Trains a small convolutional network on handwritten digits, with Keras."""

import keras
from sklearn.datasets import load_digits

import flightsrv

digits = load_digits()
frame = {"pixels": digits.data / 16, "label": digits.target}
data = flightsrv.make_converter(frame, shapes={"pixels": (8, 8, 1)}, dtype="float32")
print(data)

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [keras.layers.Conv2D(16, 3, activation="relu"), keras.layers.Flatten(), keras.layers.Dense(10, "softmax")]
)
model.build(data.schema["pixels"].batch_shape)
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])

dataset = data.make_tf_dataset(features="pixels", label="label")
backup = flightsrv.keras.BackupAndRestore(dataset, "backup", save_freq=50)  # after a crash, run it again to go on
model.fit(dataset, epochs=3, shuffle=False, verbose=2, callbacks=[backup])  # the dataset shuffles itself
print("accuracy", model.evaluate(dataset, verbose=0)[1])
