"""Personalizer's messages, and the features in them."""
