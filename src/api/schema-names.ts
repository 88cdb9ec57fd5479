// The resources' names in the OpenAPI document. Generated clients depend on them: add, never rename.
import * as resources from '../model/formats/api-resources.ts';
import { candidateSchema, planResourceSchema } from '../model/formats/plan-resource.ts';
import { firingResourceSchema, scheduleResourceSchema } from '../model/formats/schedule.ts';
import { named } from './schemas.ts';

const status = resources.statusResourceSchema.shape;
const plan = planResourceSchema.shape;

const NAMES = {
  AttentionItem: status.attention.element,
  Autoscale: resources.autoscaleResourceSchema,
  Blocker: resources.workerResourceSchema.shape.blockers.element,
  Component: resources.componentResourceSchema,
  Condition: resources.conditionSchema,
  ControlPlane: resources.controlPlaneResourceSchema,
  Disk: resources.diskResourceSchema,
  Event: resources.eventResourceSchema,
  EventList: resources.eventListSchema,
  Host: resources.hostResourceSchema,
  Image: resources.imageResourceSchema,
  JoinToken: resources.joinTokenResourceSchema,
  Journal: resources.journalResourceSchema,
  Kubeconfig: resources.kubeconfigResourceSchema,
  Member: resources.memberResourceSchema,
  Plan: planResourceSchema,
  PlanChange: plan.changes.element,
  PlanRequest: candidateSchema,
  PlanStep: plan.steps.element,
  Pool: resources.poolResourceSchema,
  Problem: resources.problemSchema,
  Restore: resources.restoreResourceSchema,
  Schedule: scheduleResourceSchema,
  ScheduleEntry: scheduleResourceSchema.shape.entries.element,
  ScheduledSize: firingResourceSchema,
  ServiceStatus: status.services.element,
  Snapshot: resources.snapshotResourceSchema,
  SnapshotList: resources.snapshotListSchema,
  Status: resources.statusResourceSchema,
  StatusWarning: status.warnings.element,
  StopBlocker: resources.stopBlockerSchema,
  TakenSnapshot: resources.takenSnapshotSchema,
  Worker: resources.workerResourceSchema,
};

for (const [name, schema] of Object.entries(NAMES)) named(name, schema);
