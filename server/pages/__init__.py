"""The portal's pages. They only show; their forms change things through the API."""
