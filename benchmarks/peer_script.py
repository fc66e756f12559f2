"""The peer of the command line: a script over pandas and LightGBM.

python peer_script.py train TABLE MODEL
python peer_script.py predict TABLE MODEL OUTPUT
"""

import sys

import lightgbm
import pandas as pd


def train(table: str, model: str) -> None:
    frame = pd.read_csv(table)
    rows = lightgbm.Dataset(frame.drop(columns="y"), frame["y"])
    lightgbm.train({"objective": "binary", "verbose": -1}, rows).save_model(model)


def predict(table: str, model: str, output: str) -> None:
    chances = lightgbm.Booster(model_file=model).predict(pd.read_csv(table).drop(columns="y"))
    frame = pd.DataFrame({"probability": chances})
    frame.assign(prediction=frame["probability"] >= 0.5).to_csv(output, index=False)


if __name__ == "__main__":
    command, *paths = sys.argv[1:]
    (train if command == "train" else predict)(*paths)
