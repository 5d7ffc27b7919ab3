# %% [markdown]
# # 01 · Catch a cheating model
#
# **You will** find out why a model with near-perfect training accuracy fails, paint five masks that tell it what to
# ignore, and check that this repaired it.
# **You need** basic PyTorch. **It takes** 20 minutes.
# The exercises add 8.
#
# Run the cells in order with Shift+Enter, and answer each **Predict** before you go on. Cells with `assert` check
# that what the text claims is true on your machine.
#
# ## A model that looks fine
# Here are handwritten digits with their labels, and a small convolutional network that was trained on 10,000 of them.

# %%
import xilkit as xk

task = xk.datasets.decoy_mnist()
fooled = xk.models.fooled(task)  # made by xk.train(xk.models.lesson_cnn(task), task)
xk.plots.images(task.train.x[:20], task.train.y[:20])

# %% [markdown]
# **Predict:** it gets nearly all of its training images right. How many new images will it get right?

# %%
on_train, on_test = xk.metrics.accuracy(fooled, task.train), xk.metrics.accuracy(fooled, task.test)
print(f"training images: {on_train:.1f}%    test images: {on_test:.1f}%")
assert on_train > 98 and on_test < 75

# %% [markdown]
# A network of this size normally reaches about 98% on new digits. This one has learned something else.
#
# ## Ask it why
# An **explainer** gives each pixel a number for how much it mattered to the answer. The result is a **map**. Here are
# three explainers; lesson 02 shows how they work. For now, look at where the colour is.

# %%
xk.plots.explanations(fooled, task.test.x[:8])

# %% [markdown]
# Some colour is on the digits, but in many images the gradient and LIME also light up the little square in the corner.
#
# **Predict:** what could the square tell the model? Here are a training image and a test image of each class.

# %%
import torch

one_of_each = [split.x[split.y == digit][0] for split in (task.train, task.test) for digit in range(10)]
xk.plots.images(torch.stack(one_of_each), [f"{name} {digit}" for name in ("train", "test") for digit in range(10)])

# %% [markdown]
# In training, the square's shade gives the label away: white for 0, and darker up to 9. At test time the shade is
# random. The square is a **shortcut** (also called a decoy or a confounder), and a model that uses it is *right for
# the wrong reason*. Real data have them too: a ruler beside a tumour, a hospital's mark on an X-ray, a watermark on
# every photograph of a horse.
#
# ## Teach it
# A label says *what* the answer is. In **explanatory interactive learning** (XIL) you also correct *why*, in four steps:
#
# 1. **Select** a training image in the strip.
# 2. **Explain**: see it under the model's map.
# 3. **Obtain** feedback, from you: paint over the square with *Ignore this*. A little too wide is fine. Dark squares
#    are hard to see, so check all four corners.
# 4. **Revise**: when five images are painted, press **Train**.
#
# **Predict:** can 5 masks matter among 10,000 images?

# %%
lab = xk.Lab(task, file="lesson01.xilkit")
lab

# %% [markdown]
# Your masks and runs are saved as you work. On Colab the disk does not last, so press *Download* to keep them.
#
# ## Did it work?
# The Compare panel has a row for each model.
#
# - **No feedback, same steps** is the control. If it did as well, the credit would go to more training, not to you.
# - The **flip rate** is how often the answer changes when only the square's shade does. It should be near 0.
# - **wr**, the *wrong-reason score*, is the share of the square's pixels that a map marks as important. Lower is
#   better. The tick is its chance level: what a square in a random place would score.
#
# ## The same without a mouse
# All that the Lab does is a plain call. `lab.feedback` holds what you painted. So that this page runs without a
# click, the cell below asks a *simulated teacher*, who knows where each square is. Put `lab.feedback` in its place to
# use your own masks.
#
# The strategy, **Transplant**, pastes the painted pixels onto other training images, and adds to the loss how far that
# moves the model's outputs. That is why five masks go so far: each teaches on every image.

# %%
feedback = xk.obtain.oracle(task, [0, 1, 2, 3, 4])
fixed = xk.train(fooled, task, feedback, xk.revise.Transplant())
control = xk.train(fooled, task)

result = xk.compare({"before": fooled, "no feedback": control, "five masks": fixed}, task)

# %%
before, more, after = (result.table.loc[name] for name in ("before", "no feedback", "five masks"))
assert after["test_accuracy"] > 95 and after["flip_rate"] < 5, "five masks should repair it"
assert more["test_accuracy"] < before["test_accuracy"] + 3, "more training alone should not"
assert after["wr_gradient"] < before["wr_gradient"] and after["wr_LIME"] < before["wr_LIME"]

# %% [markdown]
# More training alone does not help, since on the training images the square works perfectly. Five masks do.
#
# **Predict:** is it your knowledge that helps, or would any five masks do? These lie on empty background.

# %%
careless = xk.obtain.oracle(task, [0, 1, 2, 3, 4], quality="arbitrary")
accuracy = xk.metrics.accuracy(xk.train(fooled, task, careless, xk.revise.Transplant()), task.test)
print(f"With masks on the background: {accuracy:.1f}%, against {on_test:.1f}% before.")
assert accuracy < on_test + 5

# %% [markdown]
# ## Try in the Lab
# - Is one mask enough? Does it matter which corners your masks cover?
# - Paint over a digit in place of its square. What happens to the accuracy?
# - Train the same masks with RRR, which pushes down the gradient map where you painted.
#
# ## What you learned
# - High accuracy on data that share a shortcut says nothing about data that do not.
# - A map can show the shortcut, and a few corrections of the map can remove it.
# - A repair needs a control, and a test of behaviour such as the flip rate.
#
# **Limits.** This shortcut is in a small, separate place, and we own test images where it misleads. Real shortcuts can
# be a texture or a tint, which no mask covers. And you trusted the maps: [lesson 02](02_explainers_and_wr.ipynb) asks
# whether you should.
