"""Trains a classifier on handwritten digits, with PyTorch."""

import torch
from sklearn.datasets import load_digits

import flightsrv


def main() -> None:
    digits = load_digits()
    data = flightsrv.make_converter({"pixels": digits.data / 16, "label": digits.target}, dtype="float32")
    loader = data.make_torch_dataloader(features="pixels", label="label", num_workers=2)

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(3):  # each pass is a new epoch, in a new order
        for pixels, label in loader:
            optimizer.zero_grad()
            torch.autograd.backward(torch.nn.functional.cross_entropy(model(pixels), label))
            optimizer.step()

    right = sum(int((model(pixels).argmax(1) == label).sum()) for pixels, label in loader)
    print("accuracy", right / len(data))


if __name__ == "__main__":
    main()
