"""What `explain` and `top` say of a ScaledJob."""
