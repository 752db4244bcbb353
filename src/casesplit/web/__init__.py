"""The local web app. It holds no statistics."""
