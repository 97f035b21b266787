"""Trains a classifier on handwritten digits, with Accelerate, on any number of processes."""

import torch
from accelerate import Accelerator
from sklearn.datasets import load_digits

import flightsrv

accelerator = Accelerator(cpu=not torch.cuda.is_available())
digits = load_digits()
data = flightsrv.make_converter({"pixels": digits.data / 16, "label": digits.target}, dtype="float32")
train, test = (part.make_torch_dataloader(features="pixels", label="label") for part in data.split([0.8, 0.2]))

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
optimizer = torch.optim.Adam(model.parameters(), 0.02)
model, optimizer, train, test = accelerator.prepare(model, optimizer, train, test)

for _ in range(5):
    for pixels, label in train:
        optimizer.zero_grad()
        accelerator.backward(torch.nn.functional.cross_entropy(model(pixels), label))
        optimizer.step()

with torch.no_grad():
    right = [accelerator.gather_for_metrics(model(pixels).argmax(1) == label) for pixels, label in test]
accelerator.print("accuracy", torch.cat(right).float().mean().item())
accelerator.end_training()
