"""The pretrained networks that give GFRRN its prior."""
