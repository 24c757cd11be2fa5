"""Losses. They stay on the device, and work under autocast and ``torch.compile``."""
