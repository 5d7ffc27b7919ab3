# %% [markdown]
# # 12 · Find it yourself
#
# This is the last lesson of the **core path**.
#
# **You will** find a model's shortcuts without being told what they are, and repair the model. Then you will answer four
# questions. Why do networks prefer shortcuts? Why not crop them away? When is it enough to reweight the training images? And how
# do you know that no shortcut is left?
#
# **You need** lessons 01 to 04. **It takes** 50 minutes. The exercises add 10.

# %%
import pandas as pd
import torch
import torch.nn.functional as F

import xilkit as xk

xk.course.diagram("loop", "Explain", "Obtain")

# %% [markdown]
# ## A project like a real one
# So far you have had two advantages. You knew that the shortcut was a square, and the test images were made so that the square
# misleads. In a real project nobody tells you what to look for, and your test images come from the same source as your training
# images.
#
# The next cell sets up such a project. Run it without reading it, so that you can find things out for yourself. It makes `task`,
# whose training and test images come from one source. It also makes `elsewhere`, which stands for the images that the model will
# meet once it is in use. On those, any shortcut points to a random class. You would not have `elsewhere` in a real project, so we
# use it only to check our work.

# %%
digits = xk.datasets.decoy_mnist().without_decoy()
planted = digits
for kind in ("stripe", "watermark"):
    planted = xk.datasets.with_shortcut(planted, kind)
x, y, elsewhere = planted.train.x, planted.train.y, planted.test
task = xk.datasets.from_arrays(x[:-1000], y[:-1000], x[-1000:], y[-1000:])

# %% [markdown]
# **Predict:** we train a model on `task`. How many of its own test images will it get right, and how many elsewhere?

# %%
model = xk.train(xk.models.lesson_cnn(task), task, steps=300)
at_home, away = xk.metrics.accuracy(model, task.test), xk.metrics.accuracy(model, elsewhere)
print(f"{at_home:.1f}% on its own test set, and {away:.1f}% elsewhere")

# %% [markdown]
# The model is almost perfect on its own test set, and poor elsewhere. The test set gives no warning, because the shortcuts work
# just as well there as they did in training.

# %%
assert at_home > 97 and away < 60

# %% [markdown]
# ## Testing one suspect
# If the test set has no images on which a shortcut misleads, we can make some. Let us use the word **cue** for anything in an
# image that a model could go by, such as a patch, the background, or the digit itself. To test a cue, we copy it from one image,
# the *donor*, onto another, the *recipient*.
#
# Here is that test with the square of lesson 01. The recipient is a 3 that the model has not trained on. First it gets the square
# of a training image of its own class, and then the square of a 7.

# %%
decoy = xk.datasets.decoy_mnist()
three = decoy.val[decoy.val.y == 3][:1]
same_corner = decoy.train[(decoy.train.shortcut == three.shortcut).flatten(1).all(dim=1)]
pictures, titles = [], []
for digit in (3, 7):
    donor = same_corner[same_corner.y == digit][:1]
    pasted = xk.carry.patch(xk.carry.Marked(three.x), xk.carry.Marked(donor.x, donor.shortcut))
    pictures += [three.x, donor.x, pasted]
    titles += ["recipient", f"donor: a {digit}", "result"]
xk.plots.images(torch.cat(pictures), titles, columns=3)

# %% [markdown]
# The two results differ only in the square. A model that ignores the square gives both the same answer, while a model that
# follows it may call the second one a 7. We repeat this for a few hundred recipients. Say that the model gets 95% right with a
# square from the recipient's own class, and 45% with a square from another class. Then its **reliance** on the square is
# 95 − 45 = 50 points.
#
# $$\text{reliance} = a_\text{own} - a_\text{other}$$
#
# Here $a_\text{own}$ is the accuracy in percent when the donors are of the recipient's own class, and $a_\text{other}$ is the
# accuracy when they are of another class. Why do we paste in both cases? Pasting can leave seams, or cover a part of the digit.
# Such damage lowers both accuracies, so most of it cancels in their difference.

# %% exercise="12.1"

# %% [markdown]
# ## The audit: testing many suspects
# In our project we do not know which cue to test. So the **audit** collects many cues from the training images. It cuts
# each image into patches, and puts those of a similar colour, size and shape into one group. It also looks for fixed
# places, such as one corner, whose pixels differ from class to class. It adds the border, the colour and the
# brightness. Then it tries each cue on a few images, to see how far it moves the model's logits. For the cues that move
# them most, it measures the reliance on many images. Each cue that clearly matters gets a card.
#
# The audit is not in the two papers that this course follows. It has relatives in the literature. *SpRAy* (Lapuschkin et al.,
# 2019) sorts a model's maps into groups, so that a person can spot an odd way of deciding. *CRAFT* (Fel et al., 2023) finds
# recurring patterns inside a network, and scores how much each matters. *Reveal2Revise* (Pahde et al., 2023) finds shortcuts,
# repairs the model and checks it again, as we are about to do.
#
# **Predict:** will the digit itself get a card?

# %%
found = xk.audit(model, task)
found

# %% [markdown]
# Each card gives the reliance, with a margin of error after the ±. Its three pictures outline the cue in training images, and the
# pair below them shows one answer that the cue changed. A card also says whether its cue is typical of one class, or occurs in
# several. Either kind can be a shortcut, since a cue that all classes have may look different in each.
#
# Yes, the digit gets a card, as "the shape in the middle". The audit measures what a model relies on, but it cannot know what the
# model *should* rely on. That decision is yours. Here the first card is a stripe, which has nothing to do with handwriting.
# We deal with that strongest cue first, and leave any weaker cards for later.

# %%
assert "stripe" in found[0].name and any(card.is_central for card in found)

# %% [markdown]
# ## Repair, and audit again
# You need not paint the stripe, because `ignore` turns the outlines of a card into masks. A card shows only three
# outlines, but it holds up to 30. Then `xk.repair` chooses a strategy that suits those masks. For a stripe it takes
# Transplant, the copy-paste augmentation with a consistency loss from lesson 01. It pastes stripes onto other training
# images, and trains the model to keep its answers.
#
# **Predict:** once the stripe is of no use to the model, will it rely on the digit alone?

# %%
feedback = xk.Feedback(task).ignore(found[0])
once = xk.repair(model, task, feedback)
again = xk.audit(once, task)
again

# %% [markdown]
# No. The stripe's card is gone, but beside the digit there is a strong card for a dim pattern in a corner. Let us
# compare the model's reliance on that pattern before and after the repair.

# %%
pattern = next(card for card in again if "patch" in card.name and not card.is_central)
before, after = (xk.metrics.reliance(each, task, pattern) for each in (model, once))
print(f"Reliance on {pattern.name}: {before.points:.0f} points before the repair, and {after.points:.0f} after it")

# %% [markdown]
# Our repair made the second shortcut *stronger*. We took away one easy way to the label, and the model took the next easiest.
# That is why you should audit again after every repair.

# %%
assert after.points > before.points + 5 and not any("stripe" in card.name for card in again)

# %% exercise="12.2"

# %% [markdown]
# We add the pattern's card to the feedback, and repair once more. That gives us three models. (Outlines on the same image are
# joined into one mask, so the number of masks need not grow.)
#
# **Predict:** if you chose among the three by their accuracy on the project's own test set, which would you take?

# %%
twice = xk.repair(once, task, feedback.ignore(pattern))
runs = {"not repaired": model, "ignores the stripe": once, "ignores both": twice}
splits = {"own test set (%)": task.test, "elsewhere (%)": elsewhere}
scores = pd.DataFrame({at: {name: xk.metrics.accuracy(runs[name], splits[at]) for name in runs} for at in splits})
scores.round(1)

# %% [markdown]
# You would take a model that cheats. On a test set that shares the shortcuts, a model does a little better with their help than
# without it. So a small loss of test accuracy does not mean that a repair has failed. Elsewhere, the model that ignores both
# shortcuts is far ahead of the other two.

# %%
assert scores["own test set (%)"].idxmax() != "ignores both"
assert scores["elsewhere (%)"].iloc[2] > max(93, scores["elsewhere (%)"].iloc[:2].max() + 8)

# %% [markdown]
# ## Why do networks prefer shortcuts?
# Lesson 01 gave short answers to this question and the next, and now we can test them.
#
# Training asks for only one thing, which is a low loss on the training images. The loss does not say which cue to use, so any cue
# that predicts the label will do. What matters is which cue lowers the loss first.
#
# **Predict:** we train two new models for only 100 steps, one on digits with the shortcuts and one on plain digits. By what
# factor will their losses differ?

# %%
losses = {}
for name, each in {"with the shortcuts": task, "plain digits": digits}.items():
    early = xk.train(xk.models.lesson_cnn(each), each, steps=100)
    losses[name] = F.cross_entropy(early.model.cpu()(each.train.x[:1000]), each.train.y[:1000]).item()
pd.Series(losses).round(3).to_frame("cross-entropy after 100 steps")

# %% [markdown]
# With the shortcuts, the loss is less than half as large. The stripe's shade is a single number, in the same place in every
# image, so it is quick to learn. Handwriting varies from image to image, and takes many more steps.
#
# Why does the model not go on to learn the digits well afterwards? An image pushes on the logit of its right class with a force
# of $1 - p$, where $p$ is the probability that the model gives that class. (That is the size of the cross-entropy's slope.) At
# $p = 0.5$ the push is 0.5. Once the stripe has raised $p$ to 0.99, the push is only 0.01, so little is left to drive any further
# learning.
#
# **The answer:** a network learns the easiest cue that fits the training labels, and then has little reason to learn another.
# This tendency is called *simplicity bias* (Shah et al., 2020).

# %%
assert losses["with the shortcuts"] < losses["plain digits"] / 2

# %% [markdown]
# ## Why not crop the corner?
# The square of lesson 01 was always in a corner, and both of today's shortcuts lie at the edge. So why not cut the edge off? To
# keep the images' size, we do that by blacking out a border of four pixels, in training and elsewhere alike.
#
# **Predict:** will a model that is trained on cropped images do as well elsewhere as our repaired model?

# %%
inside = F.pad(torch.ones(20, 20), (4, 4, 4, 4))
cropped = xk.datasets.from_arrays(task.train.x * inside, task.train.y, elsewhere.x * inside, elsewhere.y)
cropping = xk.train(xk.models.lesson_cnn(cropped), cropped, steps=300)
by_cropping, by_repair = xk.metrics.accuracy(cropping, cropped.test), xk.metrics.accuracy(twice, elsewhere)
cropped_at_home = 100 * (xk.metrics.predict(cropping, task.test.x * inside) == task.test.y).float().mean()
print(f"Elsewhere: {away:.1f}% at first, {by_cropping:.1f}% with cropping, and {by_repair:.1f}% with the two repairs")
print(f"On its own test set: {cropped_at_home:.1f}% with cropping")
xk.plots.images(torch.cat([task.train.x[:8], cropped.train.x[:8]]), ["whole"] * 8 + ["cropped"] * 8, columns=8)

# %% [markdown]
# Cropping helps a great deal, but it falls short of the repairs. The cropped model still does much better on its own test set
# than elsewhere, which is the sign of a shortcut. Look at the bottom right of the cropped images. The pattern is six pixels wide,
# so in some images a piece of it has survived. A wider crop would remove that piece, but it would also cut further into the
# digits.
#
# **The answer:** do crop, if you know where the shortcut is and it always stays clear of the object. That is the simplest remedy,
# and you must then crop every new image too. Cropping cannot remove a sticker that may lie anywhere, a background that surrounds
# the object, or the object's own colour. And it does not find the shortcut for you.

# %%
assert away + 20 < by_cropping < min(by_repair, cropped_at_home) - 3

# %% [markdown]
# ## When is reweighting groups enough?
# A real shortcut seldom holds for every image. Suppose that 990 of our threes have the stripe of a 3, and 10 have the stripe of
# a 7. Those are two **groups**, where a group is the images that share both a label and a form of the shortcut. Only the ten
# *exceptions* punish the model for trusting the stripe, and they are outvoted. **Reweighting** makes every group count equally,
# so here each exception counts 99 times as much as an ordinary three.
#
# $$w_i = \frac{1}{n_i}$$
#
# Here $w_i$ is the weight of image $i$, and $n_i$ is the number of images in its group. The function below draws a new training
# set, in which each image's chance of being drawn is in proportion to its weight. It needs no masks. But it must know which class
# the stripe of every training image suggests, which a planted shortcut tells us in `suggests`.


# %%
def reweighted(task):
    group = 10 * task.train.y + task.train.suggests
    weights = 1 / group.bincount()[group]
    rows = torch.multinomial(weights, len(weights), replacement=True, generator=torch.Generator().manual_seed(0))
    return xk.datasets.Task("reweighted", task.classes, task.train[rows], task.val, task.test)


# %% [markdown]
# We plant a stripe on 10,000 digits, and vary the number of exceptions. With `follows=0.9`, the stripe shows the label on 90% of
# the training images, and a random class on the others. We score each model on validation images, whose stripes are all random.
#
# **Predict:** what will reweighting achieve with about 900 exceptions, with about 180, and with about 10?

# %%
rows = {}
for follows in (0.9, 0.98, 0.999, 1):
    striped = xk.datasets.with_shortcut(digits, "stripe", follows=follows)
    exceptions = int((striped.train.suggests != striped.train.y).sum())
    rows[exceptions] = {
        name: xk.metrics.accuracy(xk.train(xk.models.lesson_cnn(each), each, steps=200), striped.val)
        for name, each in {"as they are (%)": striped, "reweighted (%)": reweighted(striped)}.items()
    }
by_exceptions = pd.DataFrame(rows).T.rename_axis("exceptions")
by_exceptions.round(1)

# %% [markdown]
# With about 900 exceptions, reweighting brings the model close to the accuracy of our repair. With about 180, it still wins back
# much of what was lost. With about ten, the model stays badly fooled, and with none there is nothing to give more weight to. Our
# project was of that last kind. Pasting worked there because it *makes* the missing exceptions.
#
# **The answer:** reweighting is enough when you know each training image's group, and the groups in which the shortcut misleads
# have plenty of images. Try it first in that case, since it is simple and often does as well as more elaborate methods (Idrissi
# et al., 2022). If exceptions are rare or missing, you must collect some, or give feedback on the model's reasons.

# %%
plain, weighted = by_exceptions["as they are (%)"], by_exceptions["reweighted (%)"]
assert weighted.iloc[0] > 93 and weighted.iloc[1] > max(88, plain.iloc[1] + 8)
assert weighted.iloc[2] < 80 and weighted.iloc[3] < plain.iloc[3] + 8

# %% [markdown]
# ## How do I know that no shortcut is left?
# Two checks are cheap. We can measure the reliance on the shortcuts that we know, and we can audit the model for others.
#
# **Predict:** what will they say of the model that we repaired twice?

# %%
left = {card.name: xk.metrics.reliance(twice, task, card) for card in (found[0], pattern)}
for name, test in left.items():
    print(f"Reliance on {name}: {test.points:z.1f} ± {test.margin:.1f} points")
last = xk.audit(twice, task)
last

# %% [markdown]
# The reliance on both shortcuts is near 0, and the only card left is the digit.

# %%
assert all(abs(test.points) < 5 for test in left.values()) and all(card.is_central for card in last)

# %% [markdown]
# That is good evidence, but is it proof? Let us try the audit on a new model, with another kind of shortcut. Each digit is shifted
# sideways by up to two pixels, and its class decides how far, as if the classes had come from different scanners.
#
# **Predict:** how much accuracy will this model lose when the shifts are random? And what will its strongest card show?


# %%
def shift(images, classes):
    return torch.stack([image.roll(int(k) % 5 - 2, dims=2) for image, k in zip(images, classes, strict=True)])


shifted = xk.datasets.with_shortcut(digits, shift)
x, y = shifted.train.x, shifted.train.y
scans = xk.datasets.from_arrays(x[:-1000], y[:-1000], x[-1000:], y[-1000:])
scanner_model = xk.train(xk.models.lesson_cnn(scans), scans, steps=200)
at_home, away = xk.metrics.accuracy(scanner_model, scans.test), xk.metrics.accuracy(scanner_model, shifted.test)
print(f"{at_home:.1f}% on its own test set, and {away:.1f}% where the shifts are random")
unwarned = xk.audit(scanner_model, scans)
unwarned

# %% [markdown]
# No card names the shift, because the audit tests only the cues that it collects, and the digit's position is not one
# of them. The strongest card is the digit, just as it would be for a sound model. Your run may also show weaker cards,
# which outline only pieces of digits. Yet this model fails badly as soon as the shifts change. It took images from
# elsewhere to reveal that.
#
# **The answer:** you cannot know for certain, but you can collect evidence, and say what you tested.
#
# 1. Measure the reliance on each shortcut that you know of. It should be near 0, with a small margin of error.
# 2. Audit again after every repair, until you accept every card as a right reason.
# 3. Ask how the data were collected. Whatever differed between the classes, such as the camera or the hospital, is a suspect.
# 4. Test on data from another source. Of these checks, this is the only one that can expose a shortcut that nobody has thought of
#    and that the audit does not look for. Even this check misses a shortcut that both sources share.

# %%
assert at_home > 95 and away < 75 and unwarned[0].is_central
assert all(card.reliance < unwarned[0].reliance / 3 for card in unwarned[1:])

# %% [markdown]
# ## Your turn
# This Lab trains a model on pictures of clothes, and shows the audit's cards in the panel **Suspects**. If you are reading this
# page without running it, you see a still picture that was taken before the training, so its answers and maps mean nothing.
#
# 1. Look at the pictures on each card, and press *Wrong reason* or *Fine*. Take care: clothes reach the edge of the picture, so a
#    patch near the border may be a sleeve or a heel.
# 2. Press *Train*. The Lab then audits the new model, and marks a card as *New* if the model relies on it clearly more than before.
# 3. Repeat this until you accept every card. Which of the four checks above have you now made?

# %%
clothes = xk.datasets.with_shortcut(xk.datasets.decoy_fashion_mnist(), "stripe")
xk.Lab(clothes, file="lesson12.xilkit")

# %% [markdown]
# ## What you learned
# - A test set that shares a shortcut cannot reveal it. Pasting a cue from one class onto another can.
# - The audit finds cues that a model relies on, and you decide which of them are wrong reasons.
# - Networks learn the easiest cue first, so removing one shortcut can strengthen the next.
# - Cropping suits a shortcut that stays away from the object. Reweighting needs known groups with enough exceptions.
# - No test proves that a model is free of shortcuts. Data from another source are the best check that you have.
#
# **Limits.** We planted these shortcuts ourselves, and trained each model once. Another seed would give somewhat different
# numbers. The audit also misses cues that are rare, and cues that are mixed with the object's own pixels, such as blur.
#
# **Read.** The [reading list](../docs/reading.md) has papers on shortcuts, and the manual shows how to
# [audit your own pictures](../docs/audit.md). You have now finished the core path. To practise, try the mystery model of
# [lesson 10](10_mystery_models.ipynb), or the real photographs of [lesson 06](06_skin_lesions.ipynb).
