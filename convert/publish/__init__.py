"""Put a verified directory on the Hugging Face Hub, with its card, in one commit."""
