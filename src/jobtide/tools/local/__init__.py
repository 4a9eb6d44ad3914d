"""What `explain`, `top` and `logs` learn of `jobtide run`, through its state folder."""
