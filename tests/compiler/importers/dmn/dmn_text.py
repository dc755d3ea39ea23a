"""DMN models, written from a few Python values. Logic is FEEL text, or a box's XML."""

from xml.sax.saxutils import escape, quoteattr


def write_model(path, *elements, **attributes):
    """Write a model of `elements` to `path`, and return `path`."""
    xml = "".join(f" {name}={quoteattr(value)}" for name, value in attributes.items())
    path.write_text(f"<definitions{xml}>{''.join(elements)}</definitions>", "utf-8")
    return path


def make_element(tag, text):
    return f"<{tag}><text>{escape(text)}</text></{tag}>"


def make_box(logic):
    return logic if logic.startswith("<") else make_element("literalExpression", logic)


def make_table(inputs, outputs, rules, policy="", allowed=None, default=None):
    """Columns are {expression or name: type}; a rule's extra entry is its note."""

    def make_allowed_values(tag, key):
        return make_element(tag, allowed[key]) if key in (allowed or {}) else ""

    xml = "".join(
        f'<input><inputExpression typeRef="{kind}"><text>{escape(text)}</text>'
        f"</inputExpression>{make_allowed_values('inputValues', text)}</input>"
        for text, kind in (inputs.items() if isinstance(inputs, dict) else inputs)
    )
    default_xml = make_element("defaultOutputEntry", default) if default else ""
    xml += "".join(
        f"<output name={quoteattr(n)} typeRef='{k}'>{make_allowed_values('outputValues', n)}{default_xml}</output>"
        for n, k in outputs.items()
    )
    tags = ["inputEntry"] * len(inputs) + ["outputEntry"] * len(outputs)
    for rule in rules:
        xml += f"<rule>{''.join(map(make_element, [*tags, 'annotationEntry'], rule, strict=False))}</rule>"
    return f"<decisionTable {policy}>{xml}</decisionTable>"


def make_decision(
    name, inputs, outputs, rules, policy="", requires=(), extra_xml="", **options
):
    return make_formula(
        name,
        extra_xml + make_table(inputs, outputs, rules, policy, **options),
        requires,
    )


def make_formula(name, logic, requires=(), kind=""):
    links = "".join(
        f'<informationRequirement><requiredDecision href="#{requirement.replace(" ", "")}"/>'
        "</informationRequirement>"
        for requirement in requires
    )
    body = f"{_make_variable(name, kind)}{links}{make_box(logic) if logic else ''}"
    return f'<decision id="{name.replace(" ", "")}" name="{name}">{body}</decision>'


def make_knowledge(name, parameters, logic, requires=()):
    links = "".join(
        f'<knowledgeRequirement><requiredKnowledge href="#{requirement.replace(" ", "")}"/>'
        "</knowledgeRequirement>"
        for requirement in requires
    )
    return (
        f'<businessKnowledgeModel id="{name.replace(" ", "")}" name="{name}">{links}'
        f"{make_function(parameters, logic, 'encapsulatedLogic')}</businessKnowledgeModel>"
    )


def make_function(parameters, logic, tag="functionDefinition"):
    declared = (
        f'<formalParameter name="{n}" typeRef="{k}"/>' for n, k in parameters.items()
    )
    return f"<{tag}>{''.join(declared)}{make_box(logic)}</{tag}>"


def make_context(entries, result=None):
    """A name may carry its type, as in `Fee: number`."""
    xml = [
        _make_variable(*name.partition(": ")[::2]) + make_box(logic)
        for name, logic in entries.items()
    ]
    xml += [make_box(result)] if result else []
    return f"<context>{''.join(f'<contextEntry>{e}</contextEntry>' for e in xml)}</context>"


def make_invocation(name, arguments):
    bindings = (
        f'<binding><parameter name="{parameter}"/>{make_box(logic)}</binding>'
        for parameter, logic in arguments.items()
    )
    return f"<invocation>{make_box(name)}{''.join(bindings)}</invocation>"


def make_item(name, kind, allowed="", is_list=False, tag="itemDefinition"):
    """`kind` is a type, or a dict of the parts' types."""
    if isinstance(kind, dict):
        xml = "".join(make_item(n, k, tag="itemComponent") for n, k in kind.items())
    else:
        xml = f"<typeRef>{kind}</typeRef>{make_element('allowedValues', allowed)}"
    return f'<{tag} name="{name}" isCollection="{str(is_list).lower()}">{xml}</{tag}>'


def make_data(name, kind):
    return f"<inputData name={quoteattr(name)}>{_make_variable(name, kind)}</inputData>"


def _make_variable(name, kind):
    return f'<variable name={quoteattr(name)} typeRef="{kind}"/>'
