"""A program written for the first release: python client_program.py CLIENT_WHEEL URL NAME"""

import sys

wheel, url, name = sys.argv[1:]
sys.path.insert(0, wheel)

from sklearn.tree import DecisionTreeClassifier  # noqa: E402

import treegraft_client  # noqa: E402

assert treegraft_client.__file__.startswith(wheel)
client = treegraft_client.Client(url)
rows = [{"x": index / 40, "y": "ab"[index >= 20]} for index in range(40)]
new = [{"x": 0.1}, {"x": 0.9}]
table, fitted = f"{name}-table", f"{name}-fitted"

assert client.is_ready()
assert client.whoami()["role"] == "admin"
assert client.add_source(table, rows, label="y", tags=[name], keep_data=False)["data"] == "withheld"
tree = DecisionTreeClassifier().fit([[row["x"]] for row in rows], [row["y"] for row in rows])
client.add_source(fitted, model=treegraft_client.tree_document(tree, ["x"]), tags=[name])
client.add_source(f"{name}-copy", model=client.source_document(table))
assert {source["name"] for source in client.sources(tag=name)} == {table, fitted}
assert client.share_source(table, model=["*"]) == client.source_sharing(table)

client.add_task(name, rows[::4], label="y")
assert client.add_rows(name, b"x,y\n0.05,a\n0.95,b\n")["rows"] == 12
assert len(client.score(name, tags=[name])["sources"]) == 2

model = client.train(name, name, method="stdt", tags=[name])
assert (model["version"], model["classes"]) == (1, ["a", "b"])
assert client.jobs(model=name)[0]["state"] == "succeeded"
client.set_model_alias(name, "production", 1)
assert client.predict(f"{name}@production", new)["labels"] == ["a", "b"]
assert client.predict_csv(name, b"x\n0.9\n")[0].splitlines()[1].startswith(b"b,")
assert client.evaluate(name, rows)["accuracy"] > 0.9
assert len(client.explain(name, new)["explanations"]) == 2
assert "<html" in client.report(name)
assert client.export(name)

assert client.withdraw_source(table)["models"] == []
client.drop_model_alias(name, "production")
client.delete_model(name)
client.delete_task(name)
try:
    client.model(name)
except treegraft_client.ServiceError as error:
    print(error.status)
