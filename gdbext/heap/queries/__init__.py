"""Questions to an analysed heap."""
