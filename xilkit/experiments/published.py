"""The figures of Friedrich et al., "A Typology for Exploring the Mitigation of Shortcut Behavior".

They are means of 5 seeds, some ± their standard deviation, with seconds on a Tesla T4 (tables 2, 6, 7 and 8).
"""

import io

import pandas as pd

TABLES = {
    # paper_cnn on the full data
    "main": """
dataset        method    train_accuracy  test_accuracy  wr_gradient  wr_GradCAM  wr_LIME   seconds
mnist          No decoy  99.8            98.8±0.1
mnist          Vanilla   99.9            78.9±1.1       23.1±3.8     38.7±4.6    59.8±2.0  96
mnist          RRR       99.9            98.8±0.1       0.0±0.0      13.3±2.0    32.1±0.4  492
mnist          RRR-G     99.7            97.4±0.7       11.9±2.1     1.5±0.8     33.3±2.8  291
mnist          RBR       100.0           99.1±0.1       2.0±1.3      15.2±3.8    37.7±3.0  1009
mnist          CDEP      99.3            97.1±0.7       15.0±1.5     27.8±3.8    37.9±3.7  451
mnist          HINT      97.6            96.6±0.4       11.9±3.1     46.8±1.1    53.8±2.0  286
mnist          CE        99.9            98.9±0.2       7.3±1.4      14.7±2.9    36.9±0.6  178
fashion_mnist  No decoy  98.7            89.1±0.5
fashion_mnist  Vanilla   99.5            58.3±2.5       25.0±1.9     34.8±1.4    57.6±0.8  95
fashion_mnist  RRR       98.7            89.4±0.4       0.0±0.0      24.2±4.1    27.4±0.7  489
fashion_mnist  RRR-G     90.2            78.6±4.0       2.1±0.4      4.6±0.9     38.1±4.5  284
fashion_mnist  RBR       96.6            87.6±0.8       6.0±1.4      16.0±4.8    34.9±1.4  1205
fashion_mnist  CDEP      89.8            76.7±3.5       15.9±4.5     39.1±1.7    40.2±6.5  445
fashion_mnist  HINT      99.0            58.2±2.3       29.4±3.3     27.8±2.9    51.4±3.5  341
fashion_mnist  CE        99.1            87.7±0.8       8.1±0.4      24.4±0.9    31.1±0.6  179""",
    # VGG16 on 22,292 images
    "isic": """
dataset  method   accuracy_p  accuracy_np  wr_gradient  wr_GradCAM
isic     Vanilla  93.0        88.4         33.2         35.2
isic     RRR      94.2        88.1         16.6         27.4
isic     RRR-G    92.3        88.4         11.9         0.9
isic     RBR      94.5        80.3         17.2         28.5
isic     CDEP     92.3        87.9         25.5         5.4
isic     HINT     92.8        87.7         31.1         22.0
isic     CE       92.6        87.5         32.7         36.6""",
    # The change in test accuracy against Vanilla, for each quality of mask
    "robustness": """
dataset        method  correct  incomplete  arbitrary  empty
mnist          RRR     19.9     19.6        3.3        1.0
mnist          RRR-G   18.5     9.5         -4.2       1.8
mnist          RBR     20.2     17.2        -22.1      1.5
mnist          CDEP    18.2     17.9        17.8       3.5
mnist          HINT    17.7     17.7        4.1        -0.4
mnist          CE      20.0     6.7         0.3        0.2
fashion_mnist  RRR     31.1     24.2        1.4        1.3
fashion_mnist  RRR-G   20.3     12.4        7.9        0.5
fashion_mnist  RBR     29.3     16.0        -37.3      1.4
fashion_mnist  CDEP    18.4     16.8        12.2       6.0
fashion_mnist  HINT    -0.1     21.0        -3.2       -2.3
fashion_mnist  CE      29.4     3.4         -1.2       -0.4""",
}
CELLS = {
    name: pd.read_fwf(io.StringIO(table), index_col=[0, 1], dtype=str).stack().to_dict()
    for name, table in TABLES.items()
}


def figure(experiment: str, dataset: str, method: str, column: str) -> tuple[float, float]:
    """The mean and the standard deviation, with nan for what the paper does not give."""
    method = method.removesuffix(" (sigmoid)")  # which is the authors' form of CDEP
    mean, _, sd = str(CELLS.get(experiment, {}).get((dataset, method, column), "nan")).partition("±")
    return float(mean), float(sd or "nan")
