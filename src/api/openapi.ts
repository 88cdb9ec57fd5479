import { STATUS_CODES } from 'node:http';
import type { FastifyDynamicSwaggerOptions } from '@fastify/swagger';
import { createJsonSchemaTransform, createJsonSchemaTransformObject } from 'fastify-type-provider-zod';
import type { z } from 'zod';
import { type AccessLevel, requiredAccess } from './middleware/auth.ts';
import './schema-names.ts';

type JsonSchema = z.core.JSONSchema.BaseSchema;

interface Operation {
  requestBody?: { required: boolean; content: Record<string, { schema: JsonSchema }> };
  responses: Record<string, { description: string }>;
}

interface Document {
  paths: Record<string, Record<string, Operation>>;
  components: { schemas: Record<string, JsonSchema> };
}

const SECURITY: Record<AccessLevel, { token: string[] }[]> = {
  open: [],
  read: [{ token: ['read'] }],
  scale: [{ token: ['full'] }, { token: ['scale'] }],
  full: [{ token: ['full'] }],
};

const TOKEN_DESCRIPTION =
  'Needed on TCP. Every token has the role read. The full token has the role full, and a named token has the role scale for the pools that it lists.';

const options = { zodToJsonConfig: { override: suitGenerators } };

/** How `/openapi.json` is made from the routes' schemas. */
export function openApiOptions(version: string): FastifyDynamicSwaggerOptions {
  const describeRoute = createJsonSchemaTransform(options);
  const addNamedSchemas = createJsonSchemaTransformObject(options);
  return {
    openapi: {
      openapi: '3.1.0',
      info: { title: 'drover', version },
      components: {
        securitySchemes: { token: { type: 'http', scheme: 'bearer', description: TOKEN_DESCRIPTION } },
      },
    },
    transform: (input) => {
      const { schema, url } = describeRoute(input);
      const access = requiredAccess(String(input.route.method), input.route.config?.access);
      return { url, schema: { ...schema, security: SECURITY[access] } };
    },
    transformObject: (input) => {
      const document = withoutTwins(addNamedSchemas(input));
      for (const operation of Object.values(document.paths).flatMap(Object.values)) complete(operation);
      return document as object;
    },
  };
}

function suitGenerators({
  zodSchema,
  jsonSchema,
}: {
  zodSchema: z.core.$ZodTypes;
  jsonSchema: JsonSchema;
}): void {
  const { def } = zodSchema._zod;
  // Answers gain fields, which a client must not refuse.
  if (def.type === 'object' && !def.catchall) delete jsonSchema.additionalProperties;
  if (jsonSchema.format === 'date-time') delete jsonSchema.pattern;
  // Without a format, many generators take 32 bits, which is too few for a size in bytes.
  if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) {
    jsonSchema.format = 'int64';
    delete jsonSchema.maximum;
  }
  if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
}

/** The library describes each schema X twice: as it is sent, and as XInput, as it is received. Only one is of use. */
function withoutTwins(described: object): Document {
  const document: Document = JSON.parse(
    JSON.stringify(described).replaceAll(/(#\/components\/schemas\/\w+Request)Input/g, '$1'),
  );
  const { schemas } = document.components;
  const names = Object.keys(schemas).filter((name) => !name.endsWith('Input'));
  document.components.schemas = Object.fromEntries(
    names.sort().map((name) => [name, schemas[name.endsWith('Request') ? `${name}Input` : name] ?? {}]),
  );
  return document;
}

function complete({ requestBody, responses }: Operation): void {
  for (const [status, response] of Object.entries(responses))
    if (response.description === 'Default Response') response.description = STATUS_CODES[status] ?? '';
  // Fastify takes a missing body for null, so that is how a route says that its body is optional.
  const json = requestBody?.content['application/json'];
  const [body, orElse] = json?.schema.anyOf ?? [];
  if (!requestBody || !json || !body || orElse?.type !== 'null') return;
  requestBody.required = false;
  json.schema = body;
}
