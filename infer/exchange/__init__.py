"""The files of RVC, Applio and so-vits-svc: reading, checking and writing them."""
