// What the OpenAPI document says about the requests, so that forms follow the service.

import { call } from "./api.js";

let openapi;

/** The other functions work once this has ended. */
export async function loadSchema(signal) {
  openapi ??= await call("openapi.json", { signal });
  return openapi;
}

const resolve = (schema) =>
  schema.$ref ? openapi.components.schemas[schema.$ref.split("/").at(-1)] : schema;

const bodyFields = (route) =>
  resolve(openapi.paths[route].post.requestBody.content["application/json"].schema).properties;

/** The forms that a value may take. */
export const variants = (schema) => resolve(schema).anyOf?.flatMap(variants) ?? [resolve(schema)];

/** The values that a schema lists by name. */
export const namedValues = (schema) => [
  ...new Set(variants(schema).flatMap((one) => one.enum ?? ("const" in one ? [one.const] : []))),
];

export const trainFields = () => bodyFields("/train");
export const columnTypes = () => namedValues(trainFields().column_types.additionalProperties);
export const paramFields = (algorithm) =>
  openapi.components.schemas[`${algorithm}_params`].properties;

/** The fields that say how to read a file. */
export function readingFields() {
  const { rows, dataset, temporary, ...fields } = bodyFields("/datasets");
  return fields;
}
