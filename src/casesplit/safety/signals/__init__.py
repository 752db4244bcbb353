"""Sequential surveillance of safety after licensure."""
