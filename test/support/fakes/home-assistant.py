"""Stands in for Home Assistant's `rest` and `rest_command`, in the folder that holds its YAML files.

It runs every automation's actions, then updates every sensor, and prints what happened as JSON.
"""
import json
import os
import ssl
import urllib.error
import urllib.request

import yaml
from jinja2.sandbox import ImmutableSandboxedEnvironment

# Those of the integrations' keys that are played here. Any other is refused.
COMMAND = {"url", "method", "headers", "payload", "content_type", "verify_ssl"}
RESOURCE = {"resource", "headers", "verify_ssl", "sensor", "binary_sensor"}
SENSOR = {"name", "value_template", "unit_of_measurement", "json_attributes"}
BINARY_SENSOR = {"name", "value_template", "device_class"}


def load(name):
    with open(name, encoding="utf-8") as file:
        return yaml.safe_load(file)


def checked(settings, keys):
    assert set(settings) <= keys, f"unknown keys: {set(settings) - keys}"
    return settings


def render(template, variables):
    return ImmutableSandboxedEnvironment().from_string(template).render(variables).strip()


def call(settings, url, method="get", body=None):
    context = ssl.create_default_context(cafile=os.environ.get("REQUESTS_CA_BUNDLE"))
    # The defaults of Python 3.13 and later.
    context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if not settings.get("verify_ssl", True):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    headers = dict(settings["headers"])
    if "content_type" in settings:
        headers["Content-Type"] = settings["content_type"]
    request = urllib.request.Request(url, body, headers, method=method.upper())
    try:
        response = urllib.request.urlopen(request, context=context, timeout=10)
    except urllib.error.HTTPError as refusal:
        response = refusal
    return response.status, json.load(response)


secrets = load("secrets.yaml")
yaml.SafeLoader.add_constructor("!secret", lambda _, node: secrets[node.value])
config = checked(load("configuration.yaml"), {"rest", "rest_command"})
statuses, states = [], {}

for automation in load("automations.yaml"):
    for action in automation["actions"]:
        domain, name = action["action"].split(".")
        command = checked(config[domain][name], COMMAND)
        url, payload = (render(command[key], action["data"]) for key in ("url", "payload"))
        statuses.append(call(command, url, command["method"], payload.encode())[0])

for resource in config["rest"]:
    _, answer = call(checked(resource, RESOURCE), resource["resource"])
    for kind, keys in (("sensor", SENSOR), ("binary_sensor", BINARY_SENSOR)):
        for sensor in resource.get(kind, []):
            state = render(checked(sensor, keys)["value_template"], {"value_json": answer})
            if kind == "binary_sensor":
                state = "on" if state.lower() in ("true", "on", "open", "yes", "1") else "off"
            attributes = {key: answer[key] for key in sensor.get("json_attributes", []) if key in answer}
            states[sensor["name"]] = {"state": state, **attributes}

print(json.dumps({"statuses": statuses, "states": states}))
