// A stand-in for libmlx5.so.1: DC targets and initiators. The real library does not
// check the order of calls that ibv_wr_post(3) sets out, so this one aborts.
#include "library.h"

#include <assert.h>

// A batch is built between wr_start and wr_complete, which one thread must call.
static __thread struct {
	struct qp *qp;
	struct send sends[MAX_BATCH];
	int count, error;
	bool lacks_address, lacks_data; // the last request
} batch;

static void start(struct ibv_qp_ex *ex) {
	assert(!batch.qp);
	batch.qp = (struct qp *)ex, batch.count = batch.error = 0;
}

static void build(struct ibv_qp_ex *ex, uint64_t operation, enum ibv_wr_opcode opcode, uint32_t key, uint64_t address) {
	assert(batch.qp == (struct qp *)ex && batch.qp->operations & operation);
	assert(!batch.lacks_address && !batch.lacks_data && batch.count < MAX_BATCH);
	assert(!(ex->wr_flags & IBV_SEND_INLINE)); // the setter decides that
	batch.sends[batch.count++] = (struct send){{.wr_id = ex->wr_id, .opcode = opcode, .send_flags = ex->wr_flags, .wr.rdma = {address, key}}};
	batch.lacks_address = batch.lacks_data = true;
}

static void wr_send(struct ibv_qp_ex *ex) { build(ex, IBV_QP_EX_WITH_SEND, IBV_WR_SEND, 0, 0); }
static void wr_read(struct ibv_qp_ex *ex, uint32_t key, uint64_t at) { build(ex, IBV_QP_EX_WITH_RDMA_READ, IBV_WR_RDMA_READ, key, at); }
static void wr_write(struct ibv_qp_ex *ex, uint32_t key, uint64_t at) { build(ex, IBV_QP_EX_WITH_RDMA_WRITE, IBV_WR_RDMA_WRITE, key, at); }

// supply returns the last request, which must still lack that part.
static struct send *supply(bool *lacks) {
	assert(batch.qp && *lacks);
	*lacks = false;
	return &batch.sends[batch.count - 1];
}

static void set_address(struct mlx5dv_qp_ex *mlx5, struct ibv_ah *ah, uint32_t dct, uint64_t key) {
	struct send *s = supply(&batch.lacks_address);
	assert(mlx5 == &batch.qp->mlx5);
	s->ah = ah->handle, s->dct = dct, s->dc_key = key;
}

static void set_sge(struct ibv_qp_ex *ex, uint32_t key, uint64_t address, uint32_t length) {
	supply(&batch.lacks_data)->local = (struct ibv_sge){address, length, key};
}

static void set_inline(struct ibv_qp_ex *ex, void *bytes, size_t length) {
	struct send *s = supply(&batch.lacks_data);
	assert(s->wr.opcode != IBV_WR_RDMA_READ);
	s->wr.send_flags |= IBV_SEND_INLINE, s->local.length = length;
	if (length <= MAX_INLINE)
		memcpy(s->data, bytes, length);
	else
		batch.error = ENOMEM;
}

// complete posts all of the batch or none.
static int complete(struct ibv_qp_ex *ex) {
	struct ibv_qp *qp = &ex->qp_base;
	assert(batch.qp == (struct qp *)ex && !batch.lacks_address && !batch.lacks_data);
	batch.qp = NULL;
	int error = batch.error;
	if (!error && batch.count > 1)
		error = standin_call(qp->context, (struct request){CHECK_ROOM, qp->handle, .count = batch.count}, NULL);
	for (int i = 0; !error && i < batch.count; i++) {
		error = standin_call(qp->context, (struct request){POST_SEND, qp->handle, .send = batch.sends[i]}, NULL);
		if (error == EIO && i > 0) // the device took the batch, and then failed
			return 0;
	}
	return error;
}

bool mlx5dv_is_supported(struct ibv_device *device) { return !strcmp(device->dev_name, "mlx5"); }

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *c, struct ibv_qp_init_attr_ex *attr, struct mlx5dv_qp_init_attr *dv) {
	if (!mlx5dv_is_supported(c->device))
		return refuse(EOPNOTSUPP);
	bool target = dv->dc_init_attr.dc_type == MLX5DV_DCTYPE_DCT;
	if (attr->qp_type != IBV_QPT_DRIVER || dv->comp_mask != MLX5DV_QP_INIT_ATTR_MASK_DC || (!target && dv->dc_init_attr.dc_type != MLX5DV_DCTYPE_DCI) ||
	    attr->comp_mask != (IBV_QP_INIT_ATTR_PD | (target ? 0 : IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) || attr->pd->context != c ||
	    (target ? !attr->srq : attr->cap.max_recv_wr))
		return refuse(EINVAL);
	struct qp *qp = standin_create_qp(attr->pd, (struct ibv_qp_init_attr *)attr, dv->dc_init_attr);
	if (!qp)
		return NULL;
	if (target) {
		qp->ibv.qp_num = 0; // until it is ready to receive
		return &qp->ibv;
	}
	struct ibv_qp_ex *ex = &qp->ex;
	ex->wr_start = start, ex->wr_complete = complete, ex->wr_set_sge = set_sge, ex->wr_set_inline_data = set_inline;
	ex->wr_send = wr_send, ex->wr_rdma_read = wr_read, ex->wr_rdma_write = wr_write;
	qp->mlx5.wr_set_dc_addr = set_address, qp->operations = attr->send_ops_flags;
	return &qp->ibv;
}

struct mlx5dv_qp_ex *mlx5dv_qp_ex_from_ibv_qp_ex(struct ibv_qp_ex *ex) { return &((struct qp *)ex)->mlx5; }
