"""Trains a small vision transformer on handwritten digits, with Transformers, on any number of processes."""

import torch
import transformers
from sklearn.datasets import load_digits

import flightsrv

digits = load_digits()
frame = {"pixel_values": digits.data / 16, "label": digits.target}
data = flightsrv.make_converter(frame, shapes={"pixel_values": (1, 8, 8)}, dtype="float32")
train, test = (part.make_torch_dataloader(batch_size=32) for part in data.split([0.8, 0.2]))


def accuracy(scored: transformers.EvalPrediction) -> dict[str, float]:
    return {"accuracy": (scored.predictions.argmax(1) == scored.label_ids).mean()}


transformers.set_seed(0)
sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
config = transformers.ViTConfig(image_size=8, patch_size=8, num_channels=1, num_labels=10, **sizes)
args = transformers.TrainingArguments(
    "checkpoints", num_train_epochs=8, learning_rate=0.005, use_cpu=not torch.cuda.is_available(), report_to=[]
)
trainer = flightsrv.hf.Trainer(
    transformers.ViTForImageClassification(config),
    args,
    train_dataset=train,
    eval_dataset=test,
    compute_metrics=accuracy,
)
trainer.train()
scores = trainer.evaluate()
trainer.accelerator.print("accuracy", scores["eval_accuracy"])
trainer.accelerator.end_training()
