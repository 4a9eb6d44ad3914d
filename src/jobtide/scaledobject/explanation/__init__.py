"""What `explain` and `top` say of a ScaledObject."""
