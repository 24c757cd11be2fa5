"""The native libraries, and one ``torch.library`` op per kernel."""
