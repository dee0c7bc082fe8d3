import json
import pickle
import re
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.registry import add_source, answer, fresh_name, make_rows, refusal, stump, to_csv


def post_form(server, files, **fields):
    return server.http.post("/v1/sources", data={"name": fresh_name()} | fields, files=files)


@pytest.mark.parametrize(
    ("fields", "data", "rows"),
    [
        ({"model": stump()}, "withheld", None),
        ({"rows": make_rows(40), "label": "y"}, "available", 40),
        ({"rows": make_rows(40), "label": "y", "keep_data": False}, "withheld", None),
        ({"rows": make_rows(40), "label": "y", "model": stump()}, "available", 40),
    ],
)
def test_the_four_forms(server, fields, data, rows):
    response = server.http.post("/v1/sources", json={"name": fresh_name(), "tags": ["t", "t"], **fields})
    source = answer(response, 201)
    assert (source["version"], source["data"], source["rows"]) == (1, data, rows)
    assert (source["classes"], source["tags"], source["features"][0]["name"]) == (["a", "b"], ["t"], "x")
    assert answer(server.http.get(response.headers["location"])) == source


def test_a_form_gives_what_json_gives(server):
    rows = make_rows(60)
    from_form = post_form(
        server, {"data": to_csv(rows)}, label="y", tags="p, q", ignore="z", learner="forest"
    )
    source = answer(from_form, 201)
    from_json = add_source(server, rows=rows, ignore=["z"], learner="forest")
    documents = [answer(server.http.get(f"/v1/sources/{name}/model")) for name in (source["name"], from_json)]
    assert documents[0] == documents[1]
    assert source["tags"] == ["p", "q"]
    assert source["trees"] > 1


def test_a_tree_document_comes_back_from_a_file(server):
    source = answer(post_form(server, {"model": json.dumps(stump(0.25)).encode()}), 201)
    root = answer(server.http.get(f"/v1/sources/{source['name']}/model"))["trees"][0]["nodes"][0]
    assert (root["feature"], root["threshold"]) == ("x", 0.25)


def test_options_rename_an_uploaded_model(server):
    name = add_source(
        server, model=stump(classes=(0, 1), feature="u"), rename={"u": "x"}, label_map={"0": "a", "1": "b"}
    )
    source = answer(server.http.get(f"/v1/sources/{name}"))
    assert (source["features"][0]["name"], source["classes"]) == ("x", ["a", "b"])
    assert (source["options"]["rename"], source["warnings"]) == ({"u": "x"}, [])
    misnamed = {"name": name, "model": stump(), "rename": {"v": "x"}}
    assert "`rename` names 'v'" in answer(server.http.post("/v1/sources", json=misnamed), 422)["detail"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "needs a 'model'"),
        ({"rows": make_rows(10)}, "'label' is required"),
        ({"rows": make_rows(10), "label": "sex"}, "sex"),
        ({"rows": [{"x": 1, "y": None}], "label": "y"}, "has a label"),
        ({"rows": [1, 2], "label": "y"}, "(?i)row 1"),
        ({"rows": "x,y\n1,a", "label": "y"}, "list of objects"),
        ({"model": stump(), "name": "a/b"}, "name starts with a letter"),
        ({"model": stump(), "tags": ["a\0"]}, "tag"),
        ({"model": stump(), "keepdata": False}, "'keepdata' is not known"),
        ({"model": stump(), "split_by": "x"}, "split_by"),
        ({"model": stump(classes=(0, 1)), "rows": make_rows(10), "label": "y"}, "label_map"),
        (
            {"model": stump(classes=("a", "bee")), "rows": make_rows(10), "label": "y"},
            "'b'.*'bee'.*label_map",
        ),
        ({"model": stump(feature="u"), "rows": make_rows(10), "label": "y"}, "none of the model's features"),
        ({"model": stump() | {"trees": [{"nodes": [{"counts": [-1, 1]}]}]}}, "(?i)node 0"),
    ],
)
def test_a_bad_upload_names_its_cause_and_uses_no_version(server, fields, cause):
    name = fresh_name()
    assert re.search(cause, refusal(server.http.post("/v1/sources", json={"name": name} | fields), 422))
    add_source(server, name=name)
    assert answer(server.http.get(f"/v1/sources/{name}"))["version"] == 1


def test_a_pickle_is_an_unknown_format(server):
    assert "skops" in refusal(post_form(server, {"model": pickle.dumps([1])}), 415)


def test_rows_that_are_not_kept_are_nowhere(server):
    rows = make_rows(50)
    rows[0] |= {"colour": "marker-colour", "z": 987654.321}
    name = add_source(server, rows=rows, keep_data=False)
    shown = "".join(server.http.get(f"/v1/sources/{name}{path}").text for path in ("", "/model", "/versions"))
    stored = b"".join(path.read_bytes() for path in server.folder.iterdir())
    for marker in (b"marker-colour", b"987654.321", struct.pack("<d", 987654.321)):
        assert marker not in shown.encode() + stored


def test_split_by_makes_a_source_for_each_value(server):
    sites = ["Zürich", "long beach", "long/beach", "北京"]
    rows = [row | {"site": sites[index % 4]} for index, row in enumerate(make_rows(80))]
    name = fresh_name()
    made = answer(post_form(server, {"data": to_csv(rows)}, name=name, label="y", split_by="site"), 201)[
        "items"
    ]
    names = {source["group"]: source["name"] for source in made}
    assert sorted(names) == sorted(sites)
    assert len(set(names.values())) == 4
    assert names["Zürich"] == f"{name}-Zurich"
    assert [source["rows"] for source in made] == [20] * 4
    assert len(answer(server.http.get("/v1/sources", params={"tag": name}))["items"]) == 4


def test_split_by_stores_every_group_or_none(server):
    rows = [row | {"site": "a"} for row in make_rows(20)] + [make_rows(1)[0] | {"site": "b", "y": None}]
    name = fresh_name()
    body = {"name": name, "rows": rows, "label": "y", "split_by": "site"}
    assert "'b'" in refusal(server.http.post("/v1/sources", json=body), 422)
    refusal(server.http.get(f"/v1/sources/{name}-a"), 404)


def test_a_version_number_is_never_reused(server):
    name = add_source(server, name=add_source(server))
    answer(server.http.delete(f"/v1/sources/{name}@2"), 204)
    assert answer(server.http.get(f"/v1/sources/{name}"))["version"] == 1
    add_source(server, name=name)
    assert [item["version"] for item in answer(server.http.get(f"/v1/sources/{name}/versions"))["items"]] == [
        1,
        3,
    ]
    assert "no version 2" in refusal(server.http.get(f"/v1/sources/{name}@2"), 404)
    refusal(server.http.get(f"/v1/sources/{name}@{10**30}"), 404)


def test_a_new_version_keeps_the_tags_and_description_unless_it_gives_others(server):
    name, tag = fresh_name(), fresh_name()

    def upload(**fields):
        add_source(server, name=name, **fields)
        shown = answer(server.http.get(f"/v1/sources/{name}"))
        assert (name in server.http.get(f"/v1/sources?tag={tag}").text) == (tag in shown["tags"])
        return shown["tags"], shown["description"]

    assert upload() == ([], "")
    assert upload(tags=[tag], description="first") == upload() == ([tag], "first")
    assert upload(description="second") == ([tag], "second")
    assert upload(tags=[]) == ([], "second")
    assert upload(description="") == ([], "")

    split = {
        "name": name,
        "rows": [row | {"site": "a"} for row in make_rows(20)],
        "label": "y",
        "split_by": "site",
    }
    for given in ({"tags": [tag]}, {}):
        (added,) = answer(server.http.post("/v1/sources", json=split | given), 201)["items"]
        assert added["tags"] == [tag, name]


def test_twenty_uploads_at_once_get_twenty_versions(server):
    body = {"name": fresh_name(), "model": stump()}
    with ThreadPoolExecutor(20) as pool:
        responses = pool.map(lambda _: server.http.post("/v1/sources", json=body), range(20))
    assert sorted(answer(response, 201)["version"] for response in responses) == list(range(1, 21))


def test_aliases_move_and_go_with_their_version(server):
    path = f"/v1/sources/{(name := add_source(server, name=add_source(server)))}"
    for version in (2, 1):
        answer(server.http.put(f"{path}/aliases/live", json={"version": version}))
        source = answer(server.http.get(f"{path}@live"))
        assert (source["version"], source["aliases"]) == (version, ["live"])
    assert "number" in refusal(server.http.put(f"{path}/aliases/7", json={"version": 1}), 422)
    refusal(server.http.put(f"{path}/aliases/live", json={"version": 9}), 404)
    refusal(server.http.delete(f"{path}/aliases/other"), 404)
    assert "force=true" in refusal(server.http.delete(path), 409)
    answer(server.http.delete(f"{path}@2"), 204)
    answer(server.http.delete(f"{path}?force=true"), 204)
    refusal(server.http.delete(path), 404)
    add_source(server, name=name)
    assert answer(server.http.get(path))["version"] == 3
    assert "no alias" in refusal(server.http.get(f"{path}@live"), 404)


def test_lists_are_paged_and_filtered(server):
    tag = fresh_name()
    names = [add_source(server, name=f"{tag}-{index}", tags=[tag]) for index in range(4)]
    add_source(server, name=names[1], tags=[tag], rows=make_rows(20))
    first = answer(server.http.get("/v1/sources", params={"tag": tag, "limit": 2}))
    last = answer(server.http.get("/v1/sources", params={"tag": tag, "limit": 2, "cursor": first["next"]}))
    assert [(item["name"], item["version"]) for item in first["items"] + last["items"]] == list(
        zip(names, [1, 2, 1, 1], strict=True)
    )
    assert last["next"] is None
    with_rows = answer(server.http.get("/v1/sources", params={"tag": tag, "data": "available"}))
    assert [item["name"] for item in with_rows["items"]] == [names[1]]
    assert "cursor" in refusal(server.http.get("/v1/sources", params={"cursor": "?"}), 422)
