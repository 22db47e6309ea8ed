"""Plugin loading and the grammar that names a part."""
