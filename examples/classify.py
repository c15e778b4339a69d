"""Classifies a batch of images, with the same code and the same numbers on NumPy's arrays and on mxbridge's.

python examples/classify.py [numpy | mxbridge]
"""

import importlib
import sys

import numpy as np

xp = importlib.import_module(sys.argv[1] if len(sys.argv) > 1 else "mxbridge")

# Each of ten classes has a pattern, which its images show under much noise.
rng = np.random.default_rng(0)
patterns, classes = rng.normal(size=(10, 8, 8, 3)), rng.integers(10, size=500)
pixels = (128 + 8 * patterns[classes] + rng.normal(0, 45, (500, 8, 8, 3))).clip(0, 255).astype("uint8")
images, labels = xp.asarray(pixels), xp.asarray(classes)
weights = xp.asarray(patterns.reshape(10, -1).T.astype("float32") / 6)

scaled = images / 255
normalised = (scaled - scaled.mean(axis=(0, 1, 2))) / scaled.std(axis=(0, 1, 2))
logits = normalised.reshape(len(images), -1) @ weights
powers = xp.exp(logits - logits.max(axis=1, keepdims=True))
probabilities = powers / powers.sum(axis=1, keepdims=True)
is_right = probabilities.argmax(axis=1) == labels

print(f"mean pixel {images.mean():.4f}, loss {-xp.log(probabilities[np.arange(500), labels]).mean():.6f}")
print(f"confidence where right {probabilities.max(axis=1)[is_right].mean():.6f}")
print(f"top-1 accuracy {is_right.mean():.4f}")
