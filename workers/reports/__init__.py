"""Writers of tables, plots, overlays and HTML reports."""
