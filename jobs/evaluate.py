"""spark-submit jobs/evaluate.py RATINGS"""

from sparkcf.cli import job

if __name__ == "__main__":
    job("evaluate")
