"""Trains a torch module as usual, and turns it into a checked integer ONNX file."""

import torch
from evo_export import flow
from evo_export.data import load_dataset
from torch import nn

images, labels = map(torch.tensor, load_dataset("digits").train)
net = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(72, 10))
optimiser = torch.optim.Adam(net.parameters(), 0.02)
for _ in range(100):
    optimiser.zero_grad()
    nn.functional.cross_entropy(net(images.permute(0, 3, 1, 2) / 255), labels).backward()
    optimiser.step()

model = flow.quant(net, "digits", "runs/example/mine.pt")["model"]
print(flow.evaluate(model, "digits"))
print(flow.onnx(model, "runs/example/mine.onnx", data="digits"))
