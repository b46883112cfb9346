"""The JSON API. The portal's own scripts use it too."""
