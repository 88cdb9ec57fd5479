import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { buildApi } from '../../src/api/server.ts';

const app = buildApi({ version: '1' });
const document = (await app.inject('/openapi.json')).json();
const { schemas, securitySchemes } = document.components;
const operations = Object.entries(document.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, operation]) => ({
    route: `${method.toUpperCase()} ${path}`,
    ...operation,
  })),
);

t.test(
  'each route has an operationId of its own, its security, and a named schema for each body',
  async (t) => {
    const ids = operations.map(({ operationId }) => operationId);
    t.equal(new Set(ids).size, ids.length);
    for (const { route, operationId = '', security, requestBody, responses } of operations) {
      const answers = Object.entries(responses).filter(([status]) => status !== '101');
      const bodies = [...answers.map(([, response]) => response), ...(requestBody ? [requestBody] : [])];
      const unnamed = bodies.flatMap(({ content = { none: { schema: {} } } }) =>
        Object.values(content).filter(({ schema }) => !schema.$ref),
      );
      t.strictSame(
        {
          hasId: /^[a-z][A-Za-z]+$/.test(operationId),
          unknownSchemes: security.flatMap(Object.keys).filter((name) => !securitySchemes[name]),
          unnamed,
          error: responses.default?.content['application/problem+json'].schema.$ref,
        },
        { hasId: true, unknownSchemes: [], unnamed: [], error: '#/components/schemas/Problem' },
        route,
      );
    }
  },
);

t.test('every reference leads to a schema, and every schema is used', async (t) => {
  const used = [...JSON.stringify(document).matchAll(/"\$ref":"(.*?)"/g)].map(([, to]) => to);
  t.strictSame(new Set(used), new Set(Object.keys(schemas).map((name) => `#/components/schemas/${name}`)));
});

t.test('names that clients were generated from never change', async (t) => {
  const released = JSON.parse(
    readFileSync(join(import.meta.dirname, '../fixtures/openapi-names.json'), 'utf8'),
  );
  t.has(
    Object.fromEntries(operations.map(({ route, operationId }) => [operationId, route])),
    released.operations,
  );
  t.same(
    released.schemas.filter((name) => !schemas[name]),
    [],
  );
});

t.test('a client takes new fields and large sizes, and may leave out an optional body', async (t) => {
  t.equal(schemas.Pool.additionalProperties, undefined);
  t.equal(schemas.ScaleRequest.additionalProperties, false);
  t.strictSame(schemas.Disk.properties.size, { type: 'integer', format: 'int64', description: 'Bytes' });
  const required = (id) => operations.find(({ operationId }) => operationId === id).requestBody.required;
  t.same([required('scalePool'), required('createAdminKubeconfig')], [true, false]);
});
