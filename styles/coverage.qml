<!DOCTYPE qgis>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="In plain view"/>
    </rules>
    <symbols>
      <symbol name="0" type="fill"><layer class="SimpleFill" pass="0"><prop k="color" v="68,170,153,30"/><prop k="outline_color" v="#44aa99"/><prop k="outline_width" v="0.25"/><prop k="outline_style" v="solid"/></layer></symbol>
    </symbols>
  </renderer-v2>
</qgis>
