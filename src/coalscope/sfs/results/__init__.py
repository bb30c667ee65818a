"""What `sfs fit`, `sfs compare` and `sfs power` return, store and draw."""
