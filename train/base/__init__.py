"""Make what ships in `assets/base` from open speech. `python -m train.base` runs it all."""
