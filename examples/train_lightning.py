"""Trains a classifier on handwritten digits, with Lightning, on two processes."""

import lightning
import torch
from sklearn.datasets import load_digits

import flightsrv


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))

    def training_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        pixels, label = batch
        return torch.nn.functional.cross_entropy(self.layers(pixels), label)

    def validation_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> None:
        pixels, label = batch
        self.log("accuracy", (self.layers(pixels).argmax(1) == label).float().mean(), sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.02)


def main() -> None:
    digits = load_digits()
    data = flightsrv.make_converter({"pixels": digits.data / 16, "label": digits.target}, dtype="float32")
    train, test = (part.make_torch_dataloader(features="pixels", label="label") for part in data.split([0.8, 0.2]))

    torch.manual_seed(0)
    trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=5, logger=False, enable_progress_bar=False)
    trainer.fit(Classifier(), train, test)
    trainer.print("accuracy", trainer.callback_metrics["accuracy"].item())


if __name__ == "__main__":
    main()
