import { type ApiOptions, buildApi } from '../src/api/server.ts';

interface Operation {
  operationId: string;
  summary: string;
  security: { token: string[] }[];
  parameters?: { in: string; name: string; description?: string }[];
  responses: object;
}

/** The table in docs/reference/api.md, from the OpenAPI document. */
export async function routeTable(): Promise<string> {
  const app = buildApi({ version: '' } as ApiOptions);
  await app.ready();
  const paths = app.swagger().paths as Record<string, Record<string, Operation>>;
  await app.close();
  const rows = Object.entries(paths).flatMap(([path, operations]) =>
    Object.entries(operations).map(
      ([method, { operationId, summary, security, parameters = [], responses }]) => {
        const query = parameters
          .filter((parameter) => parameter.in === 'query')
          .map(
            ({ name, description }) =>
              ` \`?${name}\`${description ? `: ${description.replace(/^./, (letter) => letter.toLowerCase())}` : ''}.`,
          );
        const status = Object.keys(responses)[0];
        const tokens = security.flatMap(({ token }) => token).join(', ') || 'none';
        return `| \`${method.toUpperCase()} ${path}\` | \`${operationId}\` | ${tokens} | ${status} | ${summary}.${query.join('')} |`;
      },
    ),
  );
  return ['| Route | Operation | Token | Success | Does |', '|---|---|---|---|---|', ...rows].join('\n');
}
