"""The trigger types, with one file or folder for each family.

A driver connects through the address guard, and uses nothing of the operator's own. A module that
needs an extra is imported only when its trigger runs.
"""
