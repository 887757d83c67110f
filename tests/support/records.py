"""The operations of `record.transact`, as they go on the wire."""


def put(id, /, **attributes):
    return {"op": "put", "id": id, "set": attributes}


def unset(ref, attr):
    return {"op": "unset", "ref": ref, "attr": attr}


def cas(ref, attr, old, new, sha=None, create=False):
    swap = {"old": old, "new": new, "sha": sha, "create": create}
    return {"op": "cas", "ref": ref, "attr": attr, **swap}


def sac(ref, attr, value):
    return {"op": "sac", "ref": ref, "attr": attr, "value": value}


def jii(ref, attr):
    return {"op": "jii", "ref": ref, "attr": attr}


def counter(name, ref, attr):
    return {"op": "counter", "name": name, "ref": ref, "attr": attr}
