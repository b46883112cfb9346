"""What the analyses share that uses torch: device, model files, detector and training."""
