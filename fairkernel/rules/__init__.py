"""From scores to chances, and from chances to decisions."""
