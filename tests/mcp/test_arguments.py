"""JSON in a string is judged as what the server may read it as."""

import json

POLICY = """
default = "deny"
allow = ["read(**)", "shop.note"]
deny = ["read(*.pem)"]
[tool."shop.act"]
read = "paths"
"""
LIST, TEXT = {"type": "array"}, {"type": "string"}


def test_a_denied_path_does_not_pass_in_a_string_that_may_be_read_as_a_list(puppet):
    fields = [LIST, {"anyOf": [TEXT, LIST]}, {"type": ["string", "array"]}, {}, {"$ref": "#/$defs/Paths"}]
    fields.append({"$ref": "#/properties/paths"})
    for number, field in enumerate(fields):
        schema = {"properties": {"paths": field}, "$defs": {"Paths": LIST}}
        puppet.define({"name": "act", "inputSchema": schema})
        wire = puppet(POLICY.replace("shop.", f"s{number}."), name=f"s{number}").shake_hands()
        assert "*.pem" in json.dumps(wire.call("act", {"paths": ' ["key.pem"]'})), field
        assert wire.call("act", {"paths": '["key.pem", NaN]'})["error"]["code"] == -32602
    assert wire.heard() == []


def test_a_string_that_the_policy_does_not_look_into_stays_a_string(puppet):
    fields = {"body": {"anyOf": [TEXT, LIST]}, "title": TEXT, "free": {}, "tags": LIST}
    puppet.define({"name": "note", "inputSchema": {"properties": fields}})
    wire = puppet(POLICY).shake_hands()
    args = {"body": "[1]", "title": "[1, NaN]", "free": "[draft] plan", "tags": '["a"]'}
    wire.call("note", args)
    assert wire.heard()[0]["params"]["arguments"] == {**args, "tags": ["a"]}
