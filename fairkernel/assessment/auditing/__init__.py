"""An audit: each attribute alone and their intersections, as reports, as plain values and as a page."""
