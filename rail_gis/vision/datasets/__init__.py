"""Readers of COCO, YOLO and Pascal VOC datasets."""
