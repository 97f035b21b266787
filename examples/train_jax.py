"""Trains a linear classifier on handwritten digits, with JAX."""

import jax
import jax.numpy as jnp
from sklearn.datasets import load_digits

import flightsrv


def loss(weights: jax.Array, pixels: jax.Array, label: jax.Array, valid: jax.Array) -> jax.Array:
    errors = -jax.nn.log_softmax(pixels @ weights)[jnp.arange(len(label)), label]
    return jnp.average(errors, weights=valid)


digits = load_digits()
data = flightsrv.make_converter({"pixels": digits.data / 16, "label": digits.target}, dtype="float32")
# With a mask, the last batch is full too, so the step compiles once.
reader = data.make_reader(features="pixels", label="label", remainder="mask")

gradient = jax.jit(jax.grad(loss))
weights = jnp.zeros((64, 10))
for _ in range(5):
    for batch in reader:
        weights -= 0.5 * gradient(weights, *batch)

right = sum(valid @ ((pixels @ weights).argmax(1) == label) for pixels, label, valid in reader)
print("accuracy", right / len(data))
