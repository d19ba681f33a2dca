"""The split policies of CART, ID3, C4.5, C5.0 and M5."""
