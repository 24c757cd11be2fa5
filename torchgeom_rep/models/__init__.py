"""Networks that train on the losses. They are plain ``nn.Module``s."""
