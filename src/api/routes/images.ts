import { imageResourceSchema } from '../../model/formats/api-resources.ts';
import type { Operations } from '../../model/ports/operations.ts';
import { namedList, problems, type Routes } from '../schemas.ts';

const imageList = namedList('ImageList', imageResourceSchema);

export function imageRoutes(app: Routes, operations: Operations): void {
  app.get(
    '/v1/images',
    {
      schema: {
        operationId: 'listImages',
        summary: "List the config's images and bundles, and the base volumes on the hosts",
        response: { 200: imageList, ...problems },
      },
    },
    () => ({ items: operations.images() }),
  );
}
