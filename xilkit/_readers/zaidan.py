"""Find, check and read the movie reviews of Pang and Lee (2004), with the rationales of Zaidan et al. (2007)."""

import re
import warnings

from xilkit._readers.archives import Files, files_in, is_junk, text_of, unpacked
from xilkit._readers.download import data_folders, download
from xilkit._readers.sentences import TAG, Text, split_marked, without_tags
from xilkit._util.files import PathLike, cache_folder

NAME = "review_polarity_rationales"
URLS = [f"https://www.cs.jhu.edu/~ozaidan/rationales/{NAME}.zip"]
MAX_BYTES = 100_000_000  # the reviews have 8 MB unpacked
REVIEWS = 2000
SPANS = 15_397  # counted in a third party's copy, so another number only warns
REVIEW = re.compile(r"(pos|neg)r?_(\d{3})\.txt")
LABELS = {"neg": "negative", "pos": "positive"}
TEST_FOLD = "9"  # was never annotated
Reviews = dict[str, str]  # a name such as pos_012, whose first digit is the fold -> the text with its tags


def read(path: PathLike | None = None) -> list[Text]:
    """The reviews in a zip file or folder, sorted by name. With no path, all 2,000, downloaded if need be."""
    reviews = _published() if path is None else _reviews(files_in(path, MAX_BYTES), path)
    texts = []
    for name, tagged in sorted(reviews.items()):
        sentences, rationales = split_marked(*without_tags(tagged, f"The review {name}"))
        texts.append(Text(name, sentences, LABELS[name[:3]], None if name[4] == TEST_FOLD else rationales, name[4]))
    if not any(text.part == TEST_FOLD for text in texts):
        said = f"{path} lacks reviews 900 to 999, so the test set is empty. They are in noRats_pos and noRats_neg."
        warnings.warn(said, stacklevel=3)
    return texts


def _published() -> Reviews:
    copies = [folder / name for folder in data_folders() for name in (f"{NAME}.zip", NAME)]
    path = next((copy for copy in copies if copy.exists()), cache_folder() / f"{NAME}.zip")
    if not path.exists():
        download(URLS, path, lambda content: _whole(unpacked(content, "it", MAX_BYTES), "it"), MAX_BYTES)
    return _whole(files_in(path, MAX_BYTES), path)


def _whole(files: Files, where: PathLike) -> Reviews:
    """The reviews, if all are there."""
    reviews = _reviews(files, where)
    spans = sum(len(TAG.findall(text)) for text in reviews.values()) // 2
    if len(reviews) != REVIEWS or not spans:
        cause = f"{len(reviews):,} reviews, not {REVIEWS:,}" if spans else "no rationales"
        raise ValueError(f"{where} has {cause}. Fetch it again, or pass its path to read it as it is.")
    if spans != SPANS:
        warnings.warn(f"The reviews have {spans:,} rationales, not {SPANS:,}. Scores may differ.", stacklevel=5)
    return reviews


def _reviews(files: Files, where: PathLike) -> Reviews:
    """The publisher's noRats folders repeat the reviews without their tags, and they alone have the test fold."""
    tagged, plain = {}, {}
    for path, file in files.items():
        if (match := REVIEW.fullmatch(path.name.lower())) and not is_junk(path):
            name = f"{match[1]}_{match[2]}"
            if any(part.lower().startswith("norats") for part in path.parts):
                plain[name] = file
            elif name in tagged:
                raise ValueError(f"{where} has the review {name} twice, once as {path}. Keep one copy.")
            else:
                tagged[name] = file
    if not tagged:
        raise ValueError(f"{where} has no reviews, such as withRats_pos/posR_000.txt. They are in {NAME}.zip.")
    chosen = {name: file for name, file in plain.items() if name[4] == TEST_FOLD} | tagged
    return {name: text_of(file) for name, file in chosen.items()}
