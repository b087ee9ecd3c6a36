"""spark-submit jobs/train_neighbours.py RATINGS --store S"""

from sparkcf.cli import job

if __name__ == "__main__":
    job("train", "--model", "neighbours")
