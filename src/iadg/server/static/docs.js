// Draws the OpenAPI description. The usual viewers load their code from other hosts.
import { byId, element } from "./dom.js";

/** Sets `quoted` words as code. */
const prose = (text = "") => text.split("`").map((part, index) => (index % 2 ? element("code", part) : part));

function typeOf(schema) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").pop();
    return [Object.assign(element("a", name), { href: `#${name}` })];
  }
  if (schema.anyOf) return schema.anyOf.flatMap((choice, index) => [index ? " or " : "", ...typeOf(choice)]);
  if (schema.enum) return [schema.enum.join(" | ")];
  if (schema.items) return ["list of ", ...typeOf(schema.items)];
  return [schema.const ?? schema.format ?? schema.type ?? ""];
}

function table(heading, rows) {
  const cells = ([name, schema, description]) =>
    element("tr", element("td", element("code", name)), element("td", ...typeOf(schema)), element("td", ...prose(description)));
  return [element("h3", heading), element("table", ...rows.map(cells))];
}

const fields = ({ properties }) => Object.entries(properties).map(([name, field]) => [name, field, field.description]);

function card(title, description, ...content) {
  const section = element("section", element("h2", title), element("p", ...prose(description)), ...content);
  return Object.assign(section, { className: "card", id: title });
}

function operationCard(path, method, { description, requestBody, responses, security }) {
  const answers = Object.entries(responses).map(([status, { content, description }]) => [
    status,
    Object.values(content ?? {})[0]?.schema ?? {},
    description,
  ]);
  return card(
    `${method.toUpperCase()} ${path}`,
    description + (security ? " Needs the API key, as `Authorization: Bearer KEY`." : ""),
    ...Object.entries(requestBody?.content ?? {}).flatMap(([type, { schema }]) => table(type, fields(schema))),
    ...table("Responses", answers),
  );
}

const { paths, components, "x-socket-errors": errors } = await (await fetch("openapi.json")).json();
const server = new URL(".", location).href;
const key = components.securitySchemes ? ' -H "Authorization: Bearer KEY"' : "";
for (const example of document.querySelectorAll("pre")) {
  example.textContent = example.textContent
    .replaceAll("WS_SERVER/", server.replace(/^http/, "ws"))
    .replaceAll("SERVER/", server)
    .replaceAll("curl", `curl${key}`);
}
byId("errors").append(
  ...Object.entries(errors).map(([code, reason]) => element("tr", element("td", element("code", code)), element("td", reason))),
);
byId("reference").append(
  ...Object.entries(paths).flatMap(([path, operations]) =>
    Object.entries(operations).map(([method, operation]) => operationCard(path, method, operation)),
  ),
  ...Object.entries(components.schemas).map(([name, schema]) =>
    card(name, schema.description, ...table("Fields", fields(schema))),
  ),
);
