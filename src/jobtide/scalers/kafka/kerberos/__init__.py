"""Signs in to a broker with Kerberos, through the system's MIT library."""
